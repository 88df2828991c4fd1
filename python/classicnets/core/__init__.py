"""What every network is built on. Only `estimator`, `parameters` and `targets` use scikit-learn."""
