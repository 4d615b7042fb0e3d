"""What a sweep stores in MLflow."""
