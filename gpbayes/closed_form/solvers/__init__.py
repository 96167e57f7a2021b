"""Ways to factor K + diag(variance). `protocol` says what each does, and `choice` picks one."""
