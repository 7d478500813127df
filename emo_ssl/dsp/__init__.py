"""Signal processing: functions on arrays."""
