"""Printed boards: their files, their detection and their pose."""
