"""Sends a plan to Nav2's NavigateThroughPoses: python examples/nav2_through_poses.py BUNDLE TEXT START

It expects a localized robot at waypoint START, and a site of one floor in the `map` frame. Ctrl-C cancels the
goal. It follows Nav2's action from Humble to Lyrical, but has never run on ROS. It calls the action itself,
because Kilted's `BasicNavigator.goThroughPoses` takes the length of a message that has none.
"""

import math
import sys
import time

import rclpy
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateThroughPoses
from rclpy.action import ActionClient
from rclpy.signals import SignalHandlerOptions

from edgenavi import Policy

bundle, text, start = sys.argv[1:]
plan = Policy(bundle).plan(text, start)
if not (plan.sure and plan.stops):
    sys.exit(f"not sent: {plan.reason or 'the instruction asks for no movement'}")

rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # ROS must outlast Ctrl-C, to send the cancel.
node = rclpy.create_node("edgenavi")
client = ActionClient(node, NavigateThroughPoses, "navigate_through_poses")
if not client.wait_for_server(timeout_sec=30.0):
    sys.exit("not sent: Nav2's navigate_through_poses does not answer")


def result_of(future):
    while not future.done():
        rclpy.spin_once(node, timeout_sec=0.1)
    return future.result()


def stamped(x, y, _z, yaw):
    pose = PoseStamped()  # A stamp of zero means the latest transform, on a simulated clock too.
    pose.header.frame_id = "map"
    pose.pose.position.x, pose.pose.position.y = float(x), float(y)
    pose.pose.orientation.z, pose.pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return pose


def drive_through(poses):
    """Returns whether the robot has reached the last pose."""
    goal = NavigateThroughPoses.Goal()
    if isinstance(goal.poses, list):  # up to Jazzy
        goal.poses = poses
    else:  # nav_msgs/Goals, from Kilted on
        goal.poses.header.frame_id, goal.poses.goals = "map", poses
    sent = client.send_goal_async(goal)
    try:
        handle = result_of(sent)
        return handle.accepted and result_of(handle.get_result_async()).status == GoalStatus.STATUS_SUCCEEDED
    except KeyboardInterrupt:
        result_of(result_of(sent).cancel_goal_async())
        return False


# Nav2 halts only at a goal's last pose, so each of the errand's stops ends a goal.
here = 0
for number, stop in enumerate(plan.stops, 1):
    end = len(plan.route) - 1 if number == len(plan.stops) else plan.route.index(stop, here)
    if end > here and not drive_through([stamped(*pose) for pose in plan.poses[here + 1 : end + 1]]):
        sys.exit(f"did not reach {stop}")
    print(f"at {stop}")
    time.sleep(3)
    here = end
