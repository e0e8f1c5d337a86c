"""The capture matrix: each agent through each capture path, checked against what really ran."""
