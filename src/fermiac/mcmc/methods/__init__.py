"""The methods that a user names. Each checks its arguments, and pairs a kernel with its tuning."""
