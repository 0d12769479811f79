"""Skills: folders of instructions and scripts that the model reads when a task calls for them."""
