"""Reading and writing tables, ids, and the Dataset that everything else starts from."""
