//! A cluster of one node, which serves every slot.

use ebbcache_tests::{Launch, Port, Product, Server, wait_until};

use crate::failure::{Result, command};

pub fn start_alone(launch: Launch, product: Product) -> Result<Server> {
    let bus = Port::reserve();
    let of_peers = ["--cluster-enabled", "yes", "--cluster-port", &bus.number().to_string()];
    let of_ours = ["--cluster-nodes", "one:1", "--cluster-self", "one:1"];
    let server =
        launch.flags(if product == Product::Ebbcache { &of_ours } else { &of_peers }).start();
    let mut client = server.client();
    if product != Product::Ebbcache {
        command(&mut client, "CLUSTER ADDSLOTSRANGE 0 16383")?;
    }
    wait_until("the cluster is up", || client.text("CLUSTER INFO").contains("cluster_state:ok"));
    Ok(server)
}
