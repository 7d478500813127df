# Nothing is chosen: every fold uses the settings as given.
