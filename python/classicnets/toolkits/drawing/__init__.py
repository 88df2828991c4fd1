"""The look and the pictures that several networks share."""
