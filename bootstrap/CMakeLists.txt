target_sources(parcelport_objects PRIVATE
    ../system/descriptors.c
    ../system/interfaces.c
    net.c
    nodelist.c)
