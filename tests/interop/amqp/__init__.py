"""RabbitMQ's stock clients. See README.md."""
