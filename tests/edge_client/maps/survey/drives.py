"""Made-up drives through the made-up office, written as ROS 2 bags."""

import io
import math
from itertools import pairwise, product

import numpy as np
from PIL import Image
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from tests.edge_client.maps.floor_plans import WALL, office

STORE = get_typestore(Stores.ROS2_HUMBLE)
START, TICK = 1_700_000_000 * 10**9, 10**8  # nanoseconds

# Along the corridor and back, into four rooms, and round a table. In the rooms at x = 7 and x = 9 it
# passes on both sides of one wall, 0.9 m apart.
TOUR = [
    *[(2, 5.5), (2, 9), (2, 5.5), (7, 5.5), (7, 7.3), (7.65, 7.6), (7.65, 10), (5, 10), (5, 8), (7, 7.3)],
    *[(7, 5.5), (9, 5.5), (9, 7.3), (8.55, 7.6), (8.55, 10), (8.55, 7.6), (9, 7.3), (9, 5.5), (12, 5.5)],
    *[(12, 3.5), (15, 3.5), (15, 0.9), (8, 0.9), (8, 3.5), (12, 3.5), (12, 5.5), (2, 5.5)],
]


def building():
    cells, paint = office()
    paint(9, 1.6, 14, 2.8, WALL)
    return cells


def drive(corners=TOUR, laps=1, noise=0.0, seed=0, step=0.1):
    """(x, y, yaw) at 10 Hz. Noise is a jitter of each pose, and as much again that wanders slowly."""
    random, wander = np.random.default_rng(seed), np.zeros(2)
    for a, b in list(pairwise(corners)) * laps:
        for point in np.linspace(a, b, math.ceil(math.dist(a, b) / step), endpoint=False):
            wander = 0.98 * wander + random.normal(0, 0.2 * noise, 2)
            yield *(point + wander + random.normal(0, noise, 2)), math.atan2(b[1] - a[1], b[0] - a[0])


def message(kind, *fields):
    return STORE.types[kind.replace("/", "/msg/")](*fields)


def header(frame):
    return message("std_msgs/Header", message("builtin_interfaces/Time", 0, 0), frame)


def placed(kind, vector, x, y, yaw):
    turn = message("geometry_msgs/Quaternion", 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
    return message(f"geometry_msgs/{kind}", message(f"geometry_msgs/{vector}", x, y, 0.0), turn)


def transform(parent, child, *pose):
    link = message(
        "geometry_msgs/TransformStamped", header(parent), child, placed("Transform", "Vector3", *pose)
    )
    return message("tf2_msgs/TFMessage", [link])


def by_transforms(tick, x, y, yaw):
    """The odometry's frame is at (10, -3) and a quarter turn from the map's; base_link is off its centre."""
    if tick == 0:
        yield "/tf_static", transform("base_footprint", "base_link", 0.5, 0.0, 0.0)
    if tick % 10 == 0:
        yield "/tf", transform("/map", "odom", 10.0, -3.0, math.pi / 2)
    x, y = x - 0.5 * math.cos(yaw), y - 0.5 * math.sin(yaw)
    yield "/tf", transform("odom", "base_footprint", y + 3, 10 - x, yaw - math.pi / 2)


def by_amcl(tick, *pose):
    estimate = message("geometry_msgs/PoseWithCovariance", placed("Pose", "Point", *pose), np.zeros(36))
    yield "/amcl_pose", message("geometry_msgs/PoseWithCovarianceStamped", header("map"), estimate)


def by_odometry(tick, *pose):
    estimate = message("geometry_msgs/PoseWithCovariance", placed("Pose", "Point", *pose), np.zeros(36))
    still = message("geometry_msgs/Twist", *[message("geometry_msgs/Vector3", 0.0, 0.0, 0.0)] * 2)
    twist = message("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
    yield "/odom", message("nav_msgs/Odometry", header("odom"), "base_link", estimate, twist)


def raw_image(rows, width, encoding):
    data = np.asarray(rows, np.uint8).reshape(len(rows), -1)
    return message(
        "sensor_msgs/Image", header("eye"), len(data), width, encoding, 0, data.shape[1], data.ravel()
    )


def compressed_image(picture, kind="png"):
    picture.save(content := io.BytesIO(), kind)
    return message(
        "sensor_msgs/CompressedImage", header("eye"), kind, np.frombuffer(content.getvalue(), np.uint8)
    )


def camera(compressed=False, size=(8, 6), topic="/camera/image_raw"):
    """Each frame's colour is the pose that it was taken at, which `read_colour` gives back."""

    def frames(tick, x, y, yaw):
        picture = Image.new("RGB", size, (round(x * 10), round(y * 10), round(math.degrees(yaw) % 360 / 2)))
        if compressed:
            yield f"{topic}/compressed", compressed_image(picture)
        else:
            yield topic, raw_image(np.asarray(picture)[..., ::-1], size[0], "bgr8")

    return frames


def read_colour(picture):
    red, green, blue = picture.getpixel((0, 0))
    return f"{red / 10} {green / 10} {blue * 2}"


def stamped(source, late=0.0, clock=START):
    """Stamps a source's messages by a clock, and has them recorded `late` seconds afterwards."""

    def messages(tick, *pose):
        for topic, sent in source(tick, *pose):
            (part,) = getattr(sent, "transforms", [sent])
            ahead = 10 * (getattr(part, "child_frame_id", "") == "odom")  # as AMCL does
            time = divmod(clock + (tick + ahead) * TICK, 10**9)
            part.header.stamp = message("builtin_interfaces/Time", *time)
            yield topic, sent

    messages.late = round(late * 10**9)
    return messages


def write_bag(path, poses, *sources, storage="SQLITE3"):
    """A pose of None is a tick in which nothing was recorded."""
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage]) as writer:
        topics = {}
        for (tick, pose), source in product(enumerate(poses), sources):
            for topic, sent in source(tick, *pose) if pose else ():
                if topic not in topics:
                    topics[topic] = writer.add_connection(topic, sent.__msgtype__, typestore=STORE)
                time = START + tick * TICK + getattr(source, "late", 0)
                writer.write(topics[topic], time, STORE.serialize_cdr(sent, sent.__msgtype__))
    return path
