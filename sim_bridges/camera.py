"""R2R's camera, which takes each of a panorama's 36 views."""

import math

WIDTH, HEIGHT = 640, 480
VERTICAL_FOV = math.radians(60)
HORIZONTAL_FOV = 2 * math.atan(math.tan(VERTICAL_FOV / 2) * WIDTH / HEIGHT)
USUAL_METRES_UP = 1.4  # from the floor; Matterport's tripods stood at many heights
