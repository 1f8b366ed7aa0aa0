package example;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import io.grpc.TlsChannelCredentials;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import skillway.v1.RouterGrpc;
import skillway.v1.RouterOuterClass.InvokeRequest;
import skillway.v1.RouterOuterClass.InvokeStreamResponse;

/** Calls any service through a Skillway router. */
public final class Client {
  // The mesh carries payloads of 16 MiB, and gRPC's own limit is 4.
  private static final int MAX_MESSAGE = 32 << 20;

  public static void main(String[] args) throws IOException {
    Options options = Options.parse(args);
    String address = variable("SKILLWAY_ROUTER", "127.0.0.1:7400");
    ManagedChannel channel =
        Grpc.newChannelBuilder(address, security(address))
            .maxInboundMessageSize(MAX_MESSAGE)
            .intercept(MetadataUtils.newAttachHeadersInterceptor(token()))
            .build();
    // The deadline bounds this call and every call beneath it.
    var router =
        RouterGrpc.newBlockingStub(channel)
            .withDeadlineAfter(Math.round(options.seconds() * 1000), TimeUnit.MILLISECONDS);
    var request =
        InvokeRequest.newBuilder().setTarget(options.name()).setInputJson(options.json()).build();

    try {
      if (options.streams()) {
        router.invokeStream(request).forEachRemaining(Client::print);
      } else {
        System.out.println(router.invoke(request).getOutputJson());
      }
    } catch (StatusRuntimeException failure) {
      exit(reason(failure) + ": " + failure.getStatus().getDescription());
    } finally {
      channel.shutdownNow();
    }
  }

  private static void print(InvokeStreamResponse message) {
    if (message.hasEvent()) {
      System.out.println(message.getEvent().getKind() + " " + message.getEvent().getDataJson());
    } else {
      System.out.println(message.getResponse().getOutputJson());
    }
  }

  /** What a program branches on. A failure that gRPC itself raised has only a code. */
  private static String reason(StatusRuntimeException failure)
      throws InvalidProtocolBufferException {
    for (Any detail : StatusProto.fromThrowable(failure).getDetailsList()) {
      if (detail.is(ErrorInfo.class)) {
        return detail.unpack(ErrorInfo.class).getReason();
      }
    }
    return failure.getStatus().getCode().name();
  }

  private static Metadata token() {
    var headers = new Metadata();
    String token = variable("SKILLWAY_TOKEN", "");
    if (!token.isEmpty()) {
      var key = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
      headers.put(key, "Bearer " + token);
    }
    return headers;
  }

  /** Plaintext only on loopback, so a token never crosses a network in the clear. */
  private static ChannelCredentials security(String address) throws IOException {
    String ca = variable("SKILLWAY_CA", "");
    if (!ca.isEmpty()) {
      if (!new File(ca).isFile()) {
        exit("SKILLWAY_CA must name a PEM certificate, and there is no file " + ca);
      }
      return TlsChannelCredentials.newBuilder().trustManager(new File(ca)).build();
    }
    boolean isLoopback = address.matches("(localhost|127(\\.\\d+){3}|\\[::1]):\\d+");
    return isLoopback ? InsecureChannelCredentials.create() : TlsChannelCredentials.create();
  }

  private static String variable(String name, String fallback) {
    String value = System.getenv(name);
    return value == null || value.isEmpty() ? fallback : value;
  }

  private static void exit(String message) {
    System.err.println(message);
    System.exit(1);
  }

  private record Options(boolean streams, double seconds, String name, String json) {
    static Options parse(String[] args) {
      var words = new ArrayList<>(List.of(args));
      boolean streams = words.remove("--stream");
      double seconds = 10;
      if (words.size() == 4 && words.get(0).equals("--timeout")
          && words.get(1).matches("\\d*\\.?\\d+")) {
        seconds = Double.parseDouble(words.get(1));
        words.subList(0, 2).clear();
      }
      if (words.size() != 2) {
        exit("usage: example.Client [--stream] [--timeout SECONDS] NAME JSON");
      }
      return new Options(streams, seconds, words.get(0), words.get(1));
    }
  }
}
