add_provider(self
    self.c)
