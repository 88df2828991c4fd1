"""The multilayer perceptron and Rosenblatt's perceptron."""
