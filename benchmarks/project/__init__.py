"""The Django project that the fleet is measured in."""
