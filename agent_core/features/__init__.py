"""One folder for each feature. A feature never imports another one."""
