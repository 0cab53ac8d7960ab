# Turns the list in providers/CMakeLists.txt into the two tables that the library needs: the names
# that the setting `provider` accepts, and the descriptors. No source file names a provider.

# Adds a provider after those that were added before. `name` is what a user writes, such as `tcp` or
# `ofi:NAME`. The sources must define the descriptor, such as ppi_tcp_provider or ppi_ofi_provider.
function(add_provider name)
    target_sources(parcelport_objects PRIVATE ${ARGN})
    set_property(GLOBAL APPEND PROPERTY parcelport_providers ${name})
endfunction()

# Defines the tables' contents for the target's copies of the two files that hold them. Further
# arguments are providers to add at the end, for a test.
function(compile_provider_list target)
    get_property(providers GLOBAL PROPERTY parcelport_providers)
    set(with_name 0)
    set(bit 1)
    foreach(provider IN LISTS providers ARGN)
        string(REPLACE ":NAME" "" name ${provider})
        list(APPEND names \"${name}\")
        list(APPEND descriptors ppi_${name}_provider)
        list(APPEND addresses &ppi_${name}_provider)
        if(name STREQUAL provider)
            list(APPEND plain_choices ${provider})
        else()
            list(APPEND named_choices ${provider})
            math(EXPR with_name "${with_name} | ${bit}")
        endif()
        math(EXPR bit "${bit} << 1")
    endforeach()
    # An error message lists the first provider last, because nobody needs to ask for it.
    list(POP_FRONT plain_choices first)
    string(JOIN ", " choices ${plain_choices} ${named_choices})
    list(JOIN names , names)
    list(JOIN descriptors , descriptors)
    list(JOIN addresses , addresses)
    set_property(
        SOURCE ${PROJECT_SOURCE_DIR}/base/settings/provider_list.c
               ${PROJECT_SOURCE_DIR}/providers/list.c
        TARGET_DIRECTORY ${target}
        PROPERTY COMPILE_DEFINITIONS
            PPI_PROVIDER_NAMES=${names} PPI_PROVIDERS_WITH_NAME=${with_name}U
            "PPI_PROVIDER_CHOICES=\"${choices} and ${first}\""
            PPI_PROVIDER_DESCRIPTORS=${descriptors} PPI_PROVIDER_ADDRESSES=${addresses})
endfunction()
