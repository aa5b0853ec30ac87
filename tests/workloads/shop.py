# SPDX-License-Identifier: Apache-2.0
"""A Flask application. Run as a program, it is the client: shop.py SOCKET SECONDS."""

import socket
import sys
import time

PAGE = "{% for item in items %}<li>{{ item.name | title }}: {{ '%.2f' % item.price }}{% endfor %}"


def create():
    from decimal import Decimal
    from fractions import Fraction

    import flask

    app = flask.Flask(__name__)
    page = app.jinja_env.from_string(PAGE)

    @app.route("/")
    def catalogue():
        prices = [Fraction(number, 7) * Fraction(Decimal("1.19")) for number in range(60)]
        return page.render(items=[{"name": "a <b> c", "price": float(p)} for p in prices])

    return app


if __name__ == "__main__":
    end = time.time() + float(sys.argv[2])
    while time.time() < end:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(sys.argv[1])
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert b"<li>A " in connection.makefile("rb").read()
