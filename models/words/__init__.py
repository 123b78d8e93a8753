"""Study 1: a hidden layer puts alike words in one place."""
