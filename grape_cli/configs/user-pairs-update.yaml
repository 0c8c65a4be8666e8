# For --init-from when the earlier run's pairs cannot be replayed: small steps forget little.
learning_rate: 0.0003
steps: 100
