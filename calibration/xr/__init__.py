"""Joins a phone's own poses (WebXR) with those of our tracker."""
