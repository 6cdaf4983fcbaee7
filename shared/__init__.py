"""What every side of a fleet agrees on."""
