"""Write-ups that cite a record: nothing here trains, or imports the project's code."""
