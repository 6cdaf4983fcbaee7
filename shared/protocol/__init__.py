"""What a coordinator and its clients say to each other: messages, encoded tensors, chunked transfer."""
