target_sources(parcelport_objects PRIVATE
    self.c)
