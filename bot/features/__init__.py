"""Each feature's commands, routes, texts and checks. A feature never imports another one."""
