"""Runs policies in habitat-sim, on houses' meshes."""
