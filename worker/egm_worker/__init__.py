"""Jobs: their records in Redis, and the Celery workers that run them."""
