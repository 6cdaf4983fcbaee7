"""Reads a data folder of sites or of Matterport3D's houses."""
