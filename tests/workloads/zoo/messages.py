# SPDX-License-Identifier: Apache-2.0
"""messages.py ADDRESS PORT SECONDS: publishes to a durable queue over AMQP, and reads it back."""

import sys
import time

import pika

BATCH = 200

parameters = pika.ConnectionParameters(
    sys.argv[1], int(sys.argv[2]), heartbeat=0, socket_timeout=60, stack_timeout=60
)
with pika.BlockingConnection(parameters) as connection:
    channel = connection.channel()
    channel.queue_declare("orders", durable=True)
    channel.queue_bind("orders", "amq.topic", "orders.#")
    end = time.monotonic() + float(sys.argv[3])
    while time.monotonic() < end:
        for n in range(BATCH):
            properties = pika.BasicProperties(delivery_mode=1 + n % 2)
            channel.basic_publish("amq.topic", f"orders.{n}", b"x" * 10 * n, properties)
        for _ in zip(range(BATCH), channel.consume("orders", auto_ack=True), strict=False):
            pass
