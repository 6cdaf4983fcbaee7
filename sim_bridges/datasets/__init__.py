"""Work on a whole data folder: fetch it, check it, describe it."""
