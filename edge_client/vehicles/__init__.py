"""Drives VDA 5050 vehicles along plans' routes, and queues their jobs.

queue      the jobs of a site, which wait for a vehicle; `store` keeps them in SQLite
control    the connection to the broker, with a thread and a clock, which the modules below it lack
master     what the master control holds for one vehicle: its contact and its job
job        every transition of one job, and of cancelling an order; `progress` is what it stores
contact    what is known of a vehicle from its messages
routes     plans and ways from where a vehicle stands, which `location` finds
course     a route with the map's rules: headings, speed limits, actions and halts
order      a part of a course as an order, and what a state says about that order
messages   the standard's topics and fields; `factsheet` and `dialects` say how vehicles differ
"""
