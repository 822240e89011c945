"""Problems to set a model: their records, their generators, and the readers of users' files."""
