"""RocketMQ's stock clients. See README.md."""
