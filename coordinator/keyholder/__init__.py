"""The key holder, which sees no update and gives out the sum of the robots' masks once a round."""
