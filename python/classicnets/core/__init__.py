"""What every network is built on. Only `estimator` imports scikit-learn."""
