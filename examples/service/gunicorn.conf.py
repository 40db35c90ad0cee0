"""Gunicorn reads this from the working folder."""

bind = "0.0.0.0:8000"
workers = 2
worker_class = "uvicorn_worker.UvicornWorker"
preload_app = True  # As --preload: the imports are shared, and each worker makes its own session.
