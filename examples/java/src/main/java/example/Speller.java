package example;

import com.google.gson.Gson;
import com.google.gson.JsonParseException;
import com.google.protobuf.Any;
import com.google.rpc.Code;
import com.google.rpc.ErrorInfo;
import com.google.rpc.Status;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.StatusException;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.StreamObserver;
import java.util.List;
import java.util.Locale;
import java.util.StringJoiner;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import skillway.v1.Call.Event;
import skillway.v1.ContractOuterClass.Contract;
import skillway.v1.ContractOuterClass.Effects;
import skillway.v1.ServiceGrpc;
import skillway.v1.ServiceOuterClass.DescribeRequest;
import skillway.v1.ServiceOuterClass.DescribeResponse;
import skillway.v1.ServiceOuterClass.ServiceRequest;
import skillway.v1.ServiceOuterClass.ServiceResponse;
import skillway.v1.ServiceOuterClass.ServiceStreamResponse;

/** The skill "spell". */
final class Speller extends ServiceGrpc.ServiceImplBase {
  // Stands for real work, such as a model's.
  private static final long NANOS_PER_LETTER = TimeUnit.MILLISECONDS.toNanos(50);

  private static final List<String> ALPHABET =
      List.of(
          "Alfa", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot", "Golf", "Hotel", "India",
          "Juliett", "Kilo", "Lima", "Mike", "November", "Oscar", "Papa", "Quebec", "Romeo",
          "Sierra", "Tango", "Uniform", "Victor", "Whiskey", "Xray", "Yankee", "Zulu");

  private static final Contract CONTRACT =
      Contract.newBuilder()
          .setName("spell")
          .setVersion("3.0.0")
          .setDescription("Spell a word in the radio alphabet.")
          .setEffects(Effects.EFFECTS_READ_ONLY)
          .setInputSchemaJson(
              """
              {
                "type": "object",
                "properties": {"word": {"type": "string"}},
                "required": ["word"],
                "additionalProperties": false
              }""")
          .setOutputSchemaJson(
              """
              {
                "type": "object",
                "properties": {"spelling": {"type": "string"}},
                "required": ["spelling"]
              }""")
          .build();

  private static final Gson GSON = new Gson();

  private record Input(String word) {}

  private record Output(String spelling) {}

  @Override
  public void describe(DescribeRequest request, StreamObserver<DescribeResponse> reply) {
    reply.onNext(DescribeResponse.newBuilder().setContract(CONTRACT).setServesStream(true).build());
    reply.onCompleted();
  }

  @Override
  public void invoke(ServiceRequest request, StreamObserver<ServiceResponse> reply) {
    try {
      reply.onNext(spell(request, event -> {}));
      reply.onCompleted();
    } catch (StatusException failure) {
      reply.onError(failure);
    }
  }

  @Override
  public void invokeStream(ServiceRequest request, StreamObserver<ServiceStreamResponse> stream) {
    Consumer<Event> emit =
        event -> stream.onNext(ServiceStreamResponse.newBuilder().setEvent(event).build());
    try {
      stream.onNext(ServiceStreamResponse.newBuilder().setResponse(spell(request, emit)).build());
      stream.onCompleted();
    } catch (StatusException failure) {
      stream.onError(failure);
    }
  }

  private static ServiceResponse spell(ServiceRequest request, Consumer<Event> emit)
      throws StatusException {
    var spelling = new StringJoiner(" ");
    for (int letter : word(request).toLowerCase(Locale.ROOT).codePoints().toArray()) {
      if (letter < 'a' || letter > 'z') {
        String message = "'%c' has no name. Use only the letters a to z.".formatted(letter);
        throw failure(Code.FAILED_PRECONDITION, "UNKNOWN_LETTER", message);
      }
      LockSupport.parkNanos(NANOS_PER_LETTER);
      if (Context.current().isCancelled()) { // The deadline has passed, or the caller has gone.
        throw Contexts.statusFromCancelled(Context.current()).asException();
      }
      String name = ALPHABET.get(letter - 'a');
      emit.accept(Event.newBuilder().setKind("letter").setDataJson(GSON.toJson(name)).build());
      spelling.add(name);
    }
    String output = GSON.toJson(new Output(spelling.toString()));
    return ServiceResponse.newBuilder().setOutputJson(output).build();
  }

  private static String word(ServiceRequest request) throws StatusException {
    Input input;
    try {
      input = GSON.fromJson(request.getInputJson(), Input.class);
    } catch (JsonParseException malformed) {
      input = null;
    }
    if (input == null || input.word() == null) {
      String message = "The input must be like {\"word\": \"hi\"}.";
      throw failure(Code.INVALID_ARGUMENT, "INVALID_INPUT", message);
    }
    return input.word();
  }

  /** The code tells the router whose fault it is, and the reason reaches the caller. */
  private static StatusException failure(Code code, String reason, String message) {
    var info = ErrorInfo.newBuilder().setReason(reason).setDomain(CONTRACT.getName()).build();
    return StatusProto.toStatusException(
        Status.newBuilder()
            .setCode(code.getNumber())
            .setMessage(message)
            .addDetails(Any.pack(info))
            .build());
  }
}
