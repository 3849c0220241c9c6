"""What an operator does and asks, for the admin and for `manage.py fleet` alike."""
