"""Drives a VDA 5050 vehicle along a plan's route.

vehicle   the class that callers use; it alone has a connection, a thread and a clock
master    the standard's master control for one vehicle, which holds its contact and its job
job       every transition of one job, and of cancelling an order
contact   what is known of the vehicle from its messages
order     a route as an order, and what a state says about that order
location  where the vehicle stands among the site's waypoints and lanes
messages  the standard's topics and fields
"""
