"""From a folder of people to a bundle. `calibration` drives the other modules."""
