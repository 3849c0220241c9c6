"""A project whose settings differ from the API's needs in every way that they can."""
