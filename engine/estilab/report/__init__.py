"""Tables, findings, figures and the HTML page. Reads results only."""
