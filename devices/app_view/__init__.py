"""App view: the pictures and the sound that an app with the shim draws and plays for the spectator."""
