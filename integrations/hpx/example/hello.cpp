/* Each locality greets. The program does not mention parcelport. */
#include <hpx/hpx_main.hpp>
#include <hpx/include/actions.hpp>
#include <hpx/include/async.hpp>
#include <hpx/include/runtime.hpp>

#include <iostream>

std::string greet()
{
    return "hello from locality " + std::to_string(hpx::get_locality_id());
}
HPX_PLAIN_ACTION(greet)

int main()
{
    for (const hpx::id_type &locality : hpx::find_all_localities())
        std::cout << hpx::async<greet_action>(locality).get() << '\n';
}
