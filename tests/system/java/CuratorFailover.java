import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;

/** Runs Curator's recipes, prints "ready", and checks them again after each line of input. */
public class CuratorFailover {
  static final AtomicInteger holders = new AtomicInteger();
  static final AtomicInteger grants = new AtomicInteger();
  static final AtomicBoolean stopping = new AtomicBoolean();

  public static void main(String[] servers) throws Exception {
    List<CuratorFramework> clients = new ArrayList<>();
    List<LeaderLatch> latches = new ArrayList<>();
    List<ServiceDiscovery<Void>> registries = new ArrayList<>();
    List<CompletableFuture<Void>> contenders = new ArrayList<>();
    for (int i = 0; i < 3; i++) {
      CuratorFramework client =
          CuratorFrameworkFactory.newClient(servers[0], 60000, 60000, new RetryForever(50));
      client.start();
      clients.add(client);
      latches.add(new LeaderLatch(client, "/latch", "latch" + i));
      latches.get(i).start();
      registries.add(register(client, 8000 + i));
      contenders.add(
          CompletableFuture.runAsync(() -> contend(client), task -> new Thread(task).start()));
    }
    CuratorCache cache = CuratorCache.build(clients.get(0), "/config");
    cache.start();

    Callable<Void> checkAll = () -> {
      int goal = grants.get() + 30;
      await("lock hand-offs", () -> grants.get() >= goal);
      await("one leader", () -> latches.stream().filter(LeaderLatch::hasLeadership).count() == 1);
      await("three instances", () -> registries.get(0).queryForInstances("web").size() == 3);
      String value = "value" + goal;
      clients.get(1).create().orSetData().creatingParentsIfNeeded()
          .forPath("/config/key", value.getBytes());
      await("the cache", () ->
          cache.get("/config/key").map(node -> value.equals(new String(node.getData())))
              .orElse(false));
      return null;
    };
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    do {
      checkAll.call();
      System.out.println("ready");
    } while (input.readLine() != null);

    stopping.set(true);
    contenders.forEach(CompletableFuture::join);
    latches.stream().filter(LeaderLatch::hasLeadership).findAny().get().close();
    await("the next leader", () -> latches.stream().anyMatch(LeaderLatch::hasLeadership));
    clients.get(2).close();
    await("an instance to go", () -> registries.get(0).queryForInstances("web").size() == 2);
    System.out.println("done");
    System.exit(0);
  }

  static ServiceDiscovery<Void> register(CuratorFramework client, int port) throws Exception {
    ServiceDiscovery<Void> registry = ServiceDiscoveryBuilder.builder(Void.class)
        .client(client)
        .basePath("/services")
        .thisInstance(
            ServiceInstance.<Void>builder().name("web").address("127.0.0.1").port(port).build())
        .build();
    registry.start();
    return registry;
  }

  static void contend(CuratorFramework client) {
    InterProcessMutex mutex = new InterProcessMutex(client, "/mutex");
    try {
      while (!stopping.get()) {
        mutex.acquire();
        if (holders.incrementAndGet() != 1) {
          fail("two holders of the mutex");
        }
        Thread.sleep(5);
        grants.incrementAndGet();
        holders.decrementAndGet();
        mutex.release();
      }
    } catch (Exception error) {
      fail(error.toString());
    }
  }

  static void await(String what, Callable<Boolean> condition) throws Exception {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(60);
    while (!condition.call()) {
      if (System.nanoTime() > deadline) {
        fail("waited in vain for " + what);
      }
      Thread.sleep(20);
    }
  }

  static void fail(String reason) {
    System.out.println(reason);
    System.exit(1);
  }
}
