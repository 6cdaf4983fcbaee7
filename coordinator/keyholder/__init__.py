"""A key holder: it sees no update, and gives out the sum of a crowd's masks once a round."""
