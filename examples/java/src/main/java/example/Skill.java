package example;

import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.services.HealthStatusManager;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.TimeUnit;

/** Serves {@link Speller} to a Skillway router, on loopback. */
public final class Skill {
  // The mesh carries payloads of 16 MiB, and gRPC's own limit is 4.
  private static final int MAX_MESSAGE = 32 << 20;
  // Routers check health every second.
  private static final int NOTICE_SECONDS = 2;
  private static final int DRAIN_SECONDS = 30;

  public static void main(String[] args) throws IOException, InterruptedException {
    if (!String.join(" ", args).matches("(--port \\d{1,5})?")) {
      System.err.println("usage: example.Skill [--port PORT]");
      System.exit(1);
    }
    int port = args.length == 0 ? 7410 : Integer.parseInt(args[1]);

    var health = new HealthStatusManager();
    Server server =
        NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", port))
            .maxInboundMessageSize(MAX_MESSAGE)
            .addService(new Speller())
            .addService(health.getHealthService())
            .build()
            .start();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> drain(server, health)));
    System.err.println("listening on 127.0.0.1:" + server.getPort());
    server.awaitTermination();
  }

  private static void drain(Server server, HealthStatusManager health) {
    health.enterTerminalState();
    try {
      TimeUnit.SECONDS.sleep(NOTICE_SECONDS);
      server.shutdown().awaitTermination(DRAIN_SECONDS, TimeUnit.SECONDS);
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
