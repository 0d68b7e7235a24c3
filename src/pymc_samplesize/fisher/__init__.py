"""What the Fisher information predicts, with no fits."""
