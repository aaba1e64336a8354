"""Running tasks on Ray, on this machine or on a cluster. Nothing else imports Ray."""
